import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['target/'] },
  js.configs.recommended,
  {
    files: ['profiler-analysis/viewer/*.js'],
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: 'error',
      'no-eval': 'error',
      'no-restricted-syntax': [
        'error',
        {
          selector: 'Identifier[name=/^(innerHTML|outerHTML|insertAdjacentHTML|srcdoc)$/]',
          message: 'Names come from profiled programs, so text must never be parsed as markup.',
        },
      ],
    },
  },
  {
    files: ['tests/browser/*.js', 'tests/doubles/*.js', 'xtask/browser/*.js'],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
];
