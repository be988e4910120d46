import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

/** The program that `variable` names, or else the first of `names` on the PATH. */
function findProgram(variable: string, names: string[]): string {
  const folders = process.env.PATH?.split(delimiter) ?? [];
  const found =
    process.env[variable] ?? names.flatMap((name) => folders.map((each) => join(each, name))).find(existsSync);
  if (found === undefined)
    throw new Error(`There is no ${names.join(" or ")} on the PATH. Install one, or set ${variable}`);
  return found;
}

export function chromiumOptions(): { executablePath: string; args: string[] } {
  const executablePath = findProgram("CHROMIUM", ["chromium", "chromium-browser", "google-chrome"]);
  return { executablePath, args: ["--disable-gpu", "--disable-quic"] };
}

export function firefoxPath(): string {
  return findProgram("FIREFOX", ["firefox-esr", "firefox"]);
}
