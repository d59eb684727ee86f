// Paths are relative to the repository's root, where `run` starts eslint.

import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  { rules: { eqeqeq: ['error', 'smart'], 'prefer-const': 'error', 'no-var': 'error' } },
  { files: ['src/inspector/**'], languageOptions: { globals: globals.browser } },
  // Tests hand functions to the browser, so they see both sets.
  { files: ['tests/inspector/**', 'bench/**'], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
