// Generates realistic tables, deterministically for each seed.
import * as fc from "fast-check";

const splitList = (text) => text.split(",");
const FIRST_NAMES = splitList(
  "Ann,Lee,Maria,José,Chen,Priya,Olu,Tom,Ingrid,Yusuf,Kim,Sam,Noor,Ivan,Mary Jane,Élodie,Bo",
);
const CITIES = splitList(
  "Paris,New York,Lagos,Mexico City,São Paulo,Oslo,St. Louis,'s-Hertogenbosch,Pune,Lima,Kyiv,東京",
);
const NOUNS = splitList(
  "intro,demo,video,trailer,lesson,talk,image,report,promo,interview,email,user,music,news,sport",
);
const LOWERCASE = "abcdefghijklmnopqrstuvwxyz";
const BASE64_URL = `${LOWERCASE}${LOWERCASE.toUpperCase()}0123456789-_`;

function createColumnTypes(randomInt) {
  const pickRandom = (items) => items[randomInt(items.length)];
  const randomString = (alphabet, length) => Array.from({ length }, () => pickRandom(alphabet)).join("");
  const randomHex = (length) => randomString("0123456789abcdef", length);
  const randomFileName = () =>
    `${pickRandom(NOUNS)}${pickRandom(["", `-${randomInt(999)}`])}.${pickRandom(["mp4", "mov", "MOV", "webm"])}`;
  const randomUserName = () =>
    pickRandom(FIRST_NAMES).toLowerCase().replace(" ", ".") + pickRandom(["", randomInt(99)]);
  const columnTypes = {
    ids: [
      ["video_id,id,YTID,youtube_ids,video", () => randomString(BASE64_URL, 11)],
      ["uuid,jobId,Asset ID,asset", () => [8, 4, 4, 4, 12].map(randomHex).join("-")],
      ["sha256,hash,checksum", () => randomHex(64)],
      ["commit,rev_id", () => randomHex(7)],
      ["path,key,Input File,source", () => `${pickRandom(NOUNS)}/${randomFileName()}`],
      ["url,link,Source URL", () => `https://example.com/${randomFileName()}${pickRandom(["", "?a=1;b=2"])}`],
      ["id,size,Seconds,n", () => String(randomInt(10 ** (1 + randomInt(5))))],
      ["sku,clip,order_id", () => `clip-${randomInt(2000)}`],
      ["date,created_at,When", () => `2024-0${1 + randomInt(9)}-1${randomInt(10)}T10:00:00Z`],
    ],
    words: [
      ["name,First Name,author,Owner", () => pickRandom(FIRST_NAMES)],
      ["city,City,location,Office", () => pickRandom(CITIES)],
      ["category,type,Label,genre", () => pickRandom(NOUNS)],
      ["status,quality,Priority", () => pickRandom(["high", "high", "low", "medium", ""])],
      ["username,login", randomUserName],
      [
        "title,Description,caption",
        () => `${pickRandom(FIRST_NAMES)}'s ${pickRandom(NOUNS)}${pickRandom(["", " 2", " (final)"])}`,
      ],
    ],
  };
  return { pickRandom, columnTypes: { ...columnTypes, mixed: [...columnTypes.ids, ...columnTypes.words] } };
}

/** Generates `count` tables of 1 to 200 rows. Most are short, because header detection is hardest with few rows. */
export async function generateTables(family, count, seed) {
  const seeds = await fc.sample(fc.noBias(fc.nat()), { seed, numRuns: count });
  return seeds.map((tableSeed) => {
    let state = tableSeed;
    const randomInt = (limit) => {
      state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
      return Math.floor((state / 2 ** 32) * limit);
    };
    const { pickRandom, columnTypes } = createColumnTypes(randomInt);
    const columns = new Map();
    for (
      let remainingCount = family === "mixed" ? 2 + randomInt(4) : 1 + randomInt(3);
      remainingCount > 0;
      remainingCount--
    ) {
      const [names, generateValue] = pickRandom(columnTypes[family]);
      columns.set(pickRandom(splitList(names)), generateValue);
    }
    const generateRow = () => [...columns.values()].map((generateValue) => generateValue());
    const rows = Array.from({ length: pickRandom([1, 2, 3, 5, 10, 20, 50, 200]) }, generateRow);
    return { names: [...columns.keys()], rows: rows.filter((row) => row.join("") !== "") };
  });
}

export const toCsv = (rows) => rows.map((row) => `${row.join(",")}\n`).join("");
