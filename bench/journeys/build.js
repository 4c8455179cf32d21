// Builds the apps in testdata for production, with each bundler's default minifier.
import fs from "node:fs";
import path from "node:path";
import vuePlugin from "@vitejs/plugin-vue";
import * as esbuild from "esbuild";
import * as vite from "vite";
import { compileScript, parse } from "vue/compiler-sfc";
import { VueLoaderPlugin } from "vue-loader";
import webpack from "webpack";

export const sources = path.join(import.meta.dirname, "testdata");
export const apps = { plain: "main.js", react: "main.jsx", vue: "main.js" };

const vueFlags = { __VUE_OPTIONS_API__: "false", __VUE_PROD_DEVTOOLS__: "false", __VUE_PROD_HYDRATION_MISMATCH_DETAILS__: "false" };

/** @type {esbuild.Plugin} esbuild has none of its own for Vue. */
const vueFiles = {
  name: "vue",
  setup(build) {
    build.onLoad({ filter: /\.vue$/ }, ({ path: filename }) => {
      const { descriptor } = parse(fs.readFileSync(filename, "utf8"), { filename });
      const { content, map } = compileScript(descriptor, { id: filename, inlineTemplate: true, isProd: true, sourceMap: true });
      return { contents: `${content}\n//# sourceMappingURL=data:application/json;base64,${Buffer.from(JSON.stringify(map)).toString("base64")}` };
    });
  },
};

/** @type {Record<string, (entry: string, out: string) => Promise<unknown>>} Each writes app.js and its map. */
export const bundlers = {
  vite: (entry, outDir) => vite.build({
    configFile: false, logLevel: "error", root: sources, plugins: [vuePlugin()], oxc: { jsx: { runtime: "automatic" } },
    build: { outDir, sourcemap: true, emptyOutDir: false, rolldownOptions: { input: entry, output: { entryFileNames: "app.js" } } },
  }),
  webpack: (entry, out) => new Promise((resolve, reject) => {
    webpack({
      mode: "production", devtool: "source-map", context: sources, entry, output: { path: out, filename: "app.js" },
      plugins: [new VueLoaderPlugin(), new webpack.DefinePlugin(vueFlags)],
      module: { rules: [{ test: /\.(jsx|ts)$/, loader: "esbuild-loader", options: { jsx: "automatic", target: "es2022" } }, { test: /\.vue$/, loader: "vue-loader" }] },
    }, (error, stats) => (error || stats?.hasErrors() ? reject(error ?? new Error(stats?.toString("errors-only"))) : resolve(stats)));
  }),
  esbuild: (entry, out) => esbuild.build({
    entryPoints: [entry], outfile: path.join(out, "app.js"), bundle: true, minify: true, sourcemap: true, jsx: "automatic", define: vueFlags, plugins: [vueFiles],
  }),
};

/**
 * Lists the faults that the comments in an app's sources mark.
 * @param {string} app
 */
export function faultsOf(app) {
  return [app, "shared"].flatMap((dir) => fs.readdirSync(path.join(sources, dir)).flatMap((file) =>
    fs.readFileSync(path.join(sources, dir, file), "utf8").split("\n").flatMap((text, i) => {
      const [, kind, name] = text.match(/\/\/ fault (\w+): (\w+)/) ?? [];
      return kind ? [{ kind, name, file: `${dir}/${file}`, line: i + 1 }] : [];
    }))).sort((a, b) => a.kind.localeCompare(b.kind));
}
