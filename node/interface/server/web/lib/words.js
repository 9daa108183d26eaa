// A command as a line of words, quoted as a shell would.

/** @param {string[]} words */
export const joinWords = (words) =>
  words
    .map((word) => (/^[\w@%+=:,./{}-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`))
    .join(" ");

/**
 * Gives null for what only a shell can run, such as a pipe or a variable.
 * @param {string} line
 */
export function splitWords(line) {
  const part = /'([^']*)'|"([^"\\$`]*)"|\\([^\n])|([^\s'"\\|&;<>()$`*?#~]+)/g;
  const word = new RegExp(`(?:${part.source})+`, "g");
  if (!/^[ \t]*$/.test(line.trim().replace(word, ""))) return null;
  return (line.match(word) ?? []).map((it) => it.replace(part, "$1$2$3$4"));
}
