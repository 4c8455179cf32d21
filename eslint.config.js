import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: [".tools/", "bin/"] },
  js.configs.recommended,
  // Node scripts pass functions to pages, so most files see both sets of globals.
  { languageOptions: { globals: { ...globals.node, ...globals.browser, ...globals.serviceworker } } },
];
