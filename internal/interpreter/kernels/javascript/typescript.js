// Turns TypeScript into JavaScript with whatever the image has. Types are not checked.
"use strict";

const process = require("node:process");

/** @type {{stripTypeScriptTypes?: (source: string, options?: object) => string}} */
const { stripTypeScriptTypes } = /** @type {any} */ (require("node:module"));

// An import that this cell does not use may be for the next.
const KEEP_IMPORTS = { verbatimModuleSyntax: true };

/** @param {string} source */
function withNode(source) {
  const { emitWarning } = process;
  process.emitWarning = () => {}; // That it is experimental.
  try {
    return stripTypeScriptTypes?.(source);
  } catch (error) {
    // Stripping keeps each line where it was, but cannot do an enum.
    if (/** @type {NodeJS.ErrnoException} */ (error).code === "ERR_INVALID_TYPESCRIPT_SYNTAX") throw error;
    return stripTypeScriptTypes?.(source, { mode: "transform" });
  } finally {
    process.emitWarning = emitWarning;
  }
}

/**
 * @param {string} source
 * @param {any} ts
 * @returns {string | undefined}
 */
function withTypeScript(source, ts) {
  if (!ts?.transpileModule) return undefined;
  const keep = parseInt(ts.version) >= 5 ? KEEP_IMPORTS : { preserveValueImports: true };
  const compilerOptions = { target: "es2022", module: "esnext", ...keep };
  const { outputText, diagnostics } = ts.transpileModule(source, { compilerOptions, reportDiagnostics: true });
  for (const { file, start, messageText } of diagnostics) {
    if (!file) continue;
    const { line } = file.getLineAndCharacterOfPosition(start);
    throw new SyntaxError(`${ts.flattenDiagnosticMessageText(messageText, "\n")} (line ${line + 1})`);
  }
  return outputText;
}

/**
 * @param {string} source
 * @param {any} esbuild
 * @returns {string | undefined}
 */
function withEsbuild(source, esbuild) {
  try {
    return esbuild?.transformSync(source, { loader: "ts", tsconfigRaw: { compilerOptions: KEEP_IMPORTS } }).code;
  } catch (/** @type {any} */ error) {
    const [first] = error.errors ?? [];
    throw first ? new SyntaxError(`${first.text} (line ${first.location?.line})`) : error;
  }
}

/**
 * @param {string} source
 * @param {(id: string) => any} require the cells' own
 */
function toJavaScript(source, require) {
  /** @param {string} id */
  const installed = (id) => {
    try {
      return require(id);
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code === "MODULE_NOT_FOUND") return undefined;
      throw error;
    }
  };
  const script = withNode(source) ?? withTypeScript(source, installed("typescript")) ?? withEsbuild(source, installed("esbuild"));
  if (script !== undefined) return script;
  throw new Error(
    `TypeScript needs Node 22.13 or later, or the package typescript or esbuild, and this image has only Node ${process.versions.node}: ` +
      "use an image that has one, or run `npm install typescript@5` in the working directory",
  );
}

module.exports = { toJavaScript };
