// Rewrites a cell as scripts whose declarations outlive them and can be made again, and which may
// import and await. Every line keeps its number.
"use strict";

// The parser of Node's own REPL.
const acorn = require(String("internal/deps/acorn/acorn/dist/acorn"));

/** @typedef {{type: string, start: number, end: number, [field: string]: any}} Node */
/** @typedef {[start: number, end: number, text: string]} Edit */

const OPTIONS = { ecmaVersion: "latest", allowAwaitOutsideFunction: true, allowImportExportEverywhere: true, allowHashBang: true };

/**
 * @param {string} source
 * @param {string} filename
 * @returns {Node[]}
 */
function parse(source, filename) {
  try {
    return acorn.parse(source, OPTIONS).body;
  } catch (/** @type {any} */ cause) {
    if (!cause.loc) throw cause;
    const { line, column } = cause.loc;
    const error = new SyntaxError(cause.message.replace(/ \(\d+:\d+\)$/, ""));
    error.stack = `${filename}:${line}\n${source.split("\n")[line - 1]}\n${" ".repeat(column)}^\n${error}`;
    throw error;
  }
}

/** As in a REPL, `{a: 1}` is an object and not a block. @param {string} source */
function isObject(source) {
  try {
    return /^\s*\{/.test(source) && acorn.parse(`(${source}\n)`, OPTIONS).body[0].expression.type === "ObjectExpression";
  } catch {
    return false;
  }
}

/** @param {string} text */
const blank = (text) => text.replace(/[^\n]/g, " ");

/**
 * @param {string} source
 * @param {Edit[]} edits which do not overlap; insertions at one place keep their order
 */
function apply(source, edits) {
  let text = "";
  let at = 0;
  for (const [start, end, replacement] of edits.sort((a, b) => a[0] - b[0] || a[1] - b[1])) {
    text += source.slice(at, start) + replacement;
    at = end;
  }
  return text + source.slice(at);
}

/**
 * @param {Node | null} pattern
 * @returns {string[]}
 */
function namesIn(pattern) {
  if (!pattern) return [];
  if (pattern.type === "Identifier") return [pattern.name];
  return (pattern.properties ?? pattern.elements ?? [pattern.value ?? pattern.left ?? pattern.argument]).flatMap(namesIn);
}

class Rewriter {
  /** @type {string[]} */ names = [];
  /** @type {Edit[]} */ edits = [];

  /** @param {string} source */
  constructor(source) {
    this.source = source;
  }

  /** @param {number} at @param {string} text */
  insert(at, text) {
    this.edits.push([at, at, text]);
  }

  /** @param {number} start @param {number} end @param {string} text */
  replace(start, end, text) {
    this.edits.push([start, end, text + blank(this.source.slice(start, end)).replace(/^ +/, (gap) => gap.slice(text.length))]);
  }

  /**
   * @param {Node} node
   * @param {Node | null} parent null at the top of the cell
   * @param {boolean} inFunction
   */
  visit(node, parent, inFunction) {
    /** @type {[number, string] | undefined} */
    let closing;
    if (node.type === "ImportExpression") {
      this.replace(node.start, node.start + "import".length, "__hotcell.load");
    } else if (node.type === "MetaProperty" && node.meta.name === "import") {
      this.replace(node.start, node.end, "__hotcell.meta");
    } else if (inFunction) {
      // The rest of a function's text stays as it was written.
    } else if (node.type === "AwaitExpression") {
      this.insert(node.start + "await".length, " __hotcellGate(");
      closing = [node.end, ")"];
    } else if (node.type === "ForOfStatement" && node.await) {
      this.insert(node.body.start, "{await __hotcellGate();");
      closing = [node.body.end, "}"];
    } else if (node.type === "ClassDeclaration" && !parent) {
      this.names.push(node.id.name);
      this.insert(node.start, `${node.id.name}=`);
      closing = [node.end, ";"];
    } else if (node.type === "VariableDeclaration" && (node.kind === "var" || (!parent && !node.kind.endsWith("using")))) {
      closing = this.assign(node, parent);
    }
    const within = inFunction || node.type.includes("Function") || node.type === "StaticBlock";
    for (const field of Object.values(node)) {
      for (const child of Array.isArray(field) ? field : [field]) {
        if (typeof child?.type === "string") this.visit(child, node, within);
      }
    }
    if (closing) this.insert(...closing);
  }

  /**
   * Turns a declaration into assignments, and returns what must close them.
   * @param {Node} node
   * @param {Node | null} parent
   * @returns {[number, string] | undefined}
   */
  assign(node, parent) {
    const inHead = parent?.init === node || parent?.left === node;
    this.replace(node.start, node.start + node.kind.length, inHead ? "" : "0,(");
    for (const { id, init, end } of node.declarations) {
      this.names.push(...namesIn(id));
      if (!init && node.kind === "let") this.insert(end, "=void 0");
    }
    const { end } = node.declarations.at(-1);
    return inHead ? undefined : [end, end === node.end ? ");" : ")"];
  }

  /** @param {Node} node */
  import(node) {
    let value = "";
    /** @type {string[]} */
    const wanted = [];
    const fields = [];
    for (const { type, local, imported } of node.specifiers) {
      this.names.push(local.name);
      if (type === "ImportNamespaceSpecifier") {
        value = `${local.name}=`;
      } else {
        wanted.push(imported?.name ?? imported?.value ?? "default");
        fields.push(`${JSON.stringify(wanted.at(-1))}:${local.name}`);
      }
    }
    /** @type {Node[]} */
    const attributes = node.attributes ?? [];
    const options = { with: Object.fromEntries(attributes.map(({ key, value }) => [key.name ?? key.value, value.value])) };
    const loading = `__hotcell.load(...${JSON.stringify([node.source.value, options, wanted])})`;
    this.replace(node.start, node.end, `0,({${fields}}=${value}await __hotcellGate(${loading}));`);
  }
}

/**
 * Returns the names that the cell declares; a script that declares its functions, and one that
 * assigns them instead; and a script whose value is an async function that runs the rest. That
 * takes a gate, through which all it awaits must pass.
 * @param {string} source
 * @param {string} filename
 */
function rewrite(source, filename) {
  source = source.replace(/^#!/, "//");
  if (isObject(source)) source = `(${source}\n)`;
  const body = new Rewriter(source);
  const functions = new Rewriter(source);
  const assignments = new Rewriter(source);
  const statements = parse(source, filename);
  // TypeScript ends a module with `export {}`.
  const isEmptyExport = (/** @type {Node} */ s) => s.type.startsWith("Export") && !s.declaration;
  const last = statements.findLast((s) => !isEmptyExport(s) && s.type !== "EmptyStatement");
  for (const statement of statements) {
    const node = statement.declaration ?? statement;
    const declares = node.type.endsWith("Declaration") && node.id !== null;
    if (node.type === "FunctionDeclaration" && declares) {
      body.names.push(node.id.name);
      body.replace(statement.start, statement.end, ";");
      functions.replace(statement.start, node.start, "");
      functions.visit(node, null, true);
      // With no name of its own, it calls whatever the variable holds when it calls itself.
      assignments.insert(node.start, `;${node.id.name}=`);
      assignments.replace(node.id.start, node.id.end, "");
      continue;
    }
    if (node.directive === "use strict") continue;
    functions.replace(statement.start, statement.end, "");
    if (node.type === "ImportDeclaration") {
      body.import(node);
    } else if (isEmptyExport(statement)) {
      body.replace(statement.start, statement.end, ";");
    } else if (node !== statement) {
      // Nothing imports a cell, so an export is only a declaration, or a value to drop.
      const keywords = /^export\s*(default)?/.exec(source.slice(statement.start, node.start))?.[0] ?? "";
      body.replace(statement.start, statement.start + keywords.length, declares ? ";" : "0,");
      body.visit(node, declares ? null : statement, false);
    } else {
      if (node === last && node.type === "ExpressionStatement") body.insert(node.start, "return ");
      body.visit(node, null, false);
    }
  }
  return {
    names: body.names,
    declareFunctions: apply(source, functions.edits),
    assignFunctions: apply(source, [...functions.edits, ...assignments.edits]),
    body: `(async (__hotcellGate) => {${apply(source, body.edits)}\n})`,
  };
}

module.exports = { rewrite };
