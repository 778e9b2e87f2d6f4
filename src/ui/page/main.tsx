import { render } from "preact";
import { App } from "./app.js";
import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/layout.css";
import "./styles/queues.css";
import "./styles/messages.css";
import "./styles/job-sets.css";
import "./styles/workers.css";
import "./styles/dialogs.css";

render(<App />, document.body);
