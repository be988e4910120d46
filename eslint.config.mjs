import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: { atob: "readonly", document: "readonly", ImageData: "readonly" } },
    rules: {
      eqeqeq: "error",
      "prefer-const": "error",
      // Names from a model must stay text.
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property })),
      ],
    },
  },
];
