import { expect, test } from "vitest";
import { getReasonLabel } from "../../src/queue/scan/reasons.js";

test.each([
  ["no codec for 17", "no codec for *"],
  ["user 3f2b8c1e-9d4a-4c6b-8e7f-0a1b2c3d4e5f (a@example.com) is gone", "user * (*) is gone"],
  ["ENOENT: no such file, open '/tmp/abc/in.mov'", "ENOENT: no such file, open '*'"],
  ["GET https://example.com/a?b=c gave status 404 at 2027-01-02T03:04:05Z", "GET * gave status 404 at *"],
  ["Input/output error\n    at read (/app/a.js:1:2)\nrow abc", "Input/output error"],
  ["./encode.sh exited with code 65", "./encode.sh exited with code 65"],
  [
    "ffmpeg exited with code 1: …ps=25\rframe=91\nholiday.mp4: Invalid data found\nbye",
    "ffmpeg exited with code 1: *: Invalid data found",
  ],
  [
    "node exited with code 1: /a.js:1\n^\nTypeError: boom 5\n    at fail (/a.js:1:7)\n\nNode.js v20.1.0",
    "node exited with code 1: TypeError: boom *",
  ],
  ["ffmpeg was killed by SIGKILL: …e=9\nframe=  912 fps=25", "ffmpeg was killed by SIGKILL: frame= * fps=*"],
  ["a\tb\u001b", "a b\\u001b"],
  ["17", "*"],
  [undefined, "no reason recorded"],
])("the label of %j is [%s]", (reason, label) => {
  expect(getReasonLabel(reason)).toBe(`[${label}]`);
});

test("the label of a long reason is truncated", () => {
  expect(getReasonLabel("word ".repeat(200_000))).toHaveLength(202);
});

test.each([
  ["Upstream returned 404", "Upstream returned 503"],
  ["404 Not Found", "410 Not Found"],
  ["Request failed: 429", "Request failed: 500"],
  ["statusCode=404", "statusCode=503"],
  ["MySQL error 1062", "MySQL error 1213"],
  ["ORA-00942 in query", "ORA-01017 in query"],
  ["No decoder for h265", "No decoder for av1"],
  ["Unsupported codec=h264", "Unsupported codec=vp9"],
  ["Unsupported type video/mp4", "Unsupported type audio/mp3"],
  ["Cannot decode utf-8", "Cannot decode utf-16"],
  ["No preset for 1080p", "No preset for 720p"],
  ["Missing field user.name", "Missing field user.age"],
  ["動画17の変換に失敗しました", "ユーザー17が見つかりません"],
  ["서버3에연결할수없습니다", "파일3이없습니다"],
  [`${"word ".repeat(60)}timeout`, `${"word ".repeat(60)}denied`],
])("%j and %j have different labels", (first, second) => {
  expect(getReasonLabel(first)).not.toBe(getReasonLabel(second));
});

test.each([
  ["job 404 failed", "job 17 failed"],
  ["job17 failed", "job4711 failed"],
  ["No such clip-488", "No such clip-9"],
  ["Timed out after 500 ms", "Timed out after 30000 ms"],
  ["Took 12.5s", "Took 3s"],
  ["Read 1,024 bytes", "Read 500 bytes"],
  ["Object a1b2c3d4 is gone", "Object deadbee1 is gone"],
  ["connect ECONNREFUSED 10.0.0.1:5432", "connect ECONNREFUSED 10.0.0.27:5432"],
  ["Cannot open uploads/holiday.mov", "Cannot open uploads/clip-3.mp4"],
  ["動画17の変換に失敗しました", "動画４２の変換に失敗しました"],
  ["/in/休日.movが見つかりません", "/in/会議.movが見つかりません"],
])("%j and %j have the same label", (first, second) => {
  expect(getReasonLabel(first)).toBe(getReasonLabel(second));
});
