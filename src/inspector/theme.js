// Light or dark: as the system says, until a person chooses.

const KEY = 'deja-theme';
const root = document.documentElement;

export function restoreTheme() {
  withStorage((storage) => (root.dataset.theme = storage.getItem(KEY) ?? ''));
}

export function switchTheme() {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  const theme = (root.dataset.theme || system) === 'dark' ? 'light' : 'dark';
  root.dataset.theme = theme;
  withStorage((storage) => storage.setItem(KEY, theme));
}

/** @param {(storage: Storage) => unknown} use */
function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    // The browser bars storage, so a choice lasts only until the page is closed.
  }
}
