import { hasCode } from "../errors.js";
import { loadProfile, type ProfileSettings } from "./profile.js";

/** AWS's shared configuration. The files are read once, and only for a setting that the environment does not define. */
export class SharedConfig {
  readonly profileName: string | undefined;
  #profile: ProfileSettings | undefined;

  constructor(profileName?: string) {
    this.profileName = profileName || process.env.AWS_PROFILE || undefined;
  }

  /** Throws if the profile is named but does not exist. */
  getProfile(): ProfileSettings {
    this.#profile ??= loadProfile(this.profileName);
    return this.#profile;
  }

  /** Returns a profile setting, such as `ca_bundle`. Its environment variable, `AWS_CA_BUNDLE`, takes precedence. */
  get(name: string): string | undefined {
    try {
      return process.env[`AWS_${name.toUpperCase()}`] || this.getProfile()[name];
    } catch (error) {
      if (hasCode(error, "ProfileMissing")) return undefined;
      throw error;
    }
  }
}
