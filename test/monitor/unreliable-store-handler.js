import { idempotent, memoryStore } from "../../dist/index.js";

const store = memoryStore();
let callCount = 0;
const swap = (...args) => (callCount++ === 0 ? Promise.reject(new Error("connection reset")) : store.swap(...args));

export default idempotent(() => {}, { store: { swap }, key: () => "a" });
