import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";

export default defineConfig({
  files: ["omnipulse/web/static/**/*.js"],
  extends: [js.configs.recommended],
  languageOptions: { globals: globals.browser },
  rules: {
    eqeqeq: "error",
    "no-var": "error",
    "prefer-const": "error",
    // A forgotten import or declaration would otherwise resolve to one of these.
    "no-restricted-globals": ["error", "event", "length", "name", "origin", "status", "top"],
    // File names and tags must never be parsed as markup.
    "no-restricted-properties": [
      "error",
      ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property })),
    ],
  },
});
