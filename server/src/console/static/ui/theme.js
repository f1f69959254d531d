// Light or dark. The system decides, until someone chooses the other.

const THEME = 'sutler.theme';

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? 'system';
}

export function switchTheme() {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  const next = (localStorage.getItem(THEME) ?? system) === 'dark' ? 'light' : 'dark';
  if (next === system) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, next);
  applyTheme();
}
