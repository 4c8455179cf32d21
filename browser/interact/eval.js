// Runs an eval step in the page's own world, and returns its value as JSON of
// bounded length. `this` is the step's target, if it has one.
/** @this {unknown} @param {string} source @param {number} limit */
// eslint-disable-next-line no-unused-vars
async function evaluate(source, limit) {
  const el = this instanceof Node ? this : undefined;
  const AsyncFunction = /** @type {FunctionConstructor} */ ((async () => {}).constructor);
  let run;
  try {
    run = new AsyncFunction("el", `return (${source.replace(/;\s*$/, "")}\n)`);
  } catch {
    try {
      // Statements give the value of the last one, unless they need a function around them.
      new AsyncFunction("el", source);
      run = /\b(return|await)\b/.test(source) && !isScript() ? new AsyncFunction("el", source) : new Function("el", `return eval(${JSON.stringify(source)})`);
    } catch (error) {
      throw new SyntaxError(/** @type {Error} */ (error).message, { cause: error });
    }
  }
  function isScript() {
    try {
      // A static block allows neither a bare return nor await.
      new Function(`(class { static { ${source}\n} })`);
      return true;
    } catch {
      return false;
    }
  }
  let value = await run.call(el, el);
  if (typeof value === "function") value = await value.call(el, el);

  /** @type {unknown[]} */
  const path = [];
  const json = JSON.stringify(value, function (_, v) {
    if (typeof v === "bigint" || v instanceof Error || (typeof v === "number" && !Number.isFinite(v))) return String(v);
    if (typeof v === "string") return v.toWellFormed();
    if (v instanceof Node) return `<${v.nodeName.toLowerCase()}>`;
    if (typeof v !== "object" || v === null) return v;
    path.length = path.indexOf(this) + 1;
    if (path.includes(v)) return "[circular]";
    const plain = v instanceof Map || v instanceof Set || v instanceof NodeList || v instanceof HTMLCollection ? [...v] : v;
    path.push(v, plain);
    return plain;
  }) ?? "null";
  if (json.length <= limit) return json;
  const text = typeof value === "string" ? value : json;
  return JSON.stringify(`${text.slice(0, limit / 2).toWellFormed()}… (cut: ${text.length} characters in all)`);
}
