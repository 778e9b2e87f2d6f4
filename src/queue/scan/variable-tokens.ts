// Masks the parts of an error message that differ from job to job. An ambiguous token stays, because two labels for
// one cause are harmless, and one label for two causes makes a redrive move both.

/** Excludes the scripts that do not separate words with spaces, in which one token would be the whole sentence. */
const WORD_CHARACTER = String.raw`[[\p{L}\p{N}_@%~+\/\\\-]--[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{scx=Hang}\p{sc=Thai}\p{sc=Laoo}\p{sc=Khmr}\p{sc=Mymr}]]`;
const FILE_EXTENSION =
  "mp[34]|m4[av]|mov|mkv|avi|webm|wav|flac|ogg|aac|m3u8|srt|jpe?g|png|gif|webp|heic|tiff?|svg|pdf|docx?|xlsx?|" +
  "csv|tsv|txt|jsonl?|xml|html?|ya?ml|log|zip|gz|tar|tmp|bin|dat|parquet|[cm]?[jt]s|py|rb|sh";
const TOKEN = new RegExp(
  [
    String.raw`(?<url>\b[a-z][a-z\d]*://[[!-~]--['"<>\(\)]]*[\w\/])`,
    // A path may have letters of any script before its extension.
    String.raw`(?<path>${WORD_CHARACTER}*/[\p{L}\p{N}_.\/\-]*\.(?:${FILE_EXTENSION})\b)`,
    String.raw`${WORD_CHARACTER}+(?:(?:\.|(?<=\d)[:,](?=\d))${WORD_CHARACTER}+)*`,
  ].join("|"),
  "giv",
);
const ADDRESS_OR_FILE = new RegExp(String.raw`[@\\]|^/.|/.*/|\.(?:${FILE_EXTENSION}|com|net|org|io)$`, "i");

const ENTITY = "id|job|task|user|customer|tenant|order|item|row|line|record|file|video|clip|image|message|msg|part|key";
/** Such as "job17". */
const NUMBERED_ENTITY = new RegExp(`^(?:${ENTITY})s?[_-]?\\d`, "i");
/** Such as "h265", "av1", "utf-8", "yuv420p10le", "video/mp4", "H.264" and "1080p". */
const TECHNICAL_NAME =
  /^(?:\p{L}+\/)?(?:\p{L}[\p{L}_]*|\p{L}{1,3}[.-])\d{1,3}(?:[\p{L}_-]+\d{0,2}\p{L}*)?$|^\d{3,4}[pi]$/u;
/** Such as "E11000" and "ORA-00942". */
const SYMBOLIC_CODE = /^[A-Z]{1,3}[_-]?\d{1,5}$/;
const HEX_ID = /^[\da-f]{6,}$/i;

/** A number after this prefix is an error code. */
const CODE_PREFIX = /(?:code|status|http|errno|error|signal|returned|sqlstate)["' :=#(]*$/i;
/** A number after this prefix, or before this suffix, is an id or a quantity. */
const ID_PREFIX = new RegExp(`(?:\\b(?:${ENTITY}|for|of|at|in|after)s?["' :=]*|#)$`, "i");
const UNIT_SUFFIX = /^ ?(?:ms|s|seconds|bytes|[kmg]i?b|rows|items)\b/i;
const HTTP_ERROR_STATUS = /^(?:40[0134589]|41[0235]|42[29]|50[0-4])$/;
const CONTEXT_LENGTH = 16;

/** Replaces each number, id, address, path and file name with `*`, and keeps error codes and technical names. */
export function maskVariableTokens(line: string): string {
  return line.replace(TOKEN, (token, url: string | undefined, path: string | undefined, offset: number) => {
    const prefix = line.slice(Math.max(0, offset - CONTEXT_LENGTH), offset);
    const suffix = line.slice(offset + token.length, offset + token.length + CONTEXT_LENGTH);
    return url || path || isVariable(token.normalize("NFKC"), prefix, suffix) ? "*" : token;
  });
}

function isVariable(token: string, prefix: string, suffix: string): boolean {
  if (ADDRESS_OR_FILE.test(token)) return true;
  if (!/\d/.test(token)) return false;
  if (/^-?\d{1,5}$|^0x[\da-f]{1,8}$/i.test(token)) {
    const isCode = CODE_PREFIX.test(prefix) || (HTTP_ERROR_STATUS.test(token) && !ID_PREFIX.test(prefix));
    return !isCode || UNIT_SUFFIX.test(suffix);
  }
  if (NUMBERED_ENTITY.test(token)) return true;
  return !SYMBOLIC_CODE.test(token) && (HEX_ID.test(token) || !TECHNICAL_NAME.test(token));
}
