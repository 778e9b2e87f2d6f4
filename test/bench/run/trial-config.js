/** The trial's configuration, passed to a contender process as its first argument. */
export const trialConfig = JSON.parse(process.argv[2]);
