// Light or dark: the system's choice, until the reader makes another.

const THEME = "radixq.theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

export function switchTheme() {
  if (localStorage.getItem(THEME) === (systemIsDark.matches ? "light" : "dark")) {
    localStorage.removeItem(THEME);
  } else {
    localStorage.setItem(THEME, systemIsDark.matches ? "light" : "dark");
  }
  applyTheme();
}
