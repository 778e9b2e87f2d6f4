module.exports = () => require("node:fs").writeFileSync("isolated.txt", "ran");
