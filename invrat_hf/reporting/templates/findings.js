"use strict";

const CONFIRMED_MS = 2000;

for (const button of document.querySelectorAll("code + button")) {
  let timer;
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(button.previousElementSibling);
    // The newer interface is closed to a page that is opened from a file.
    button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
    clearTimeout(timer);
    timer = setTimeout(() => (button.textContent = "Copy"), CONFIRMED_MS);
  });
}

// A command with a `data-start` is that start, and the flags of every finding that is ticked.
function followTicks() {
  const ticked = [...document.querySelectorAll("input[type=checkbox]:checked")];
  const flags = new Set(ticked.map((box) => box.value));
  for (const command of document.querySelectorAll("code[data-start]")) {
    command.textContent = [command.dataset.start, ...flags].join(" ");
  }
}
addEventListener("change", followTicks);
// After Back the browser restores the ticks, at about the time of this event, and tells no one.
addEventListener("pageshow", () => setTimeout(followTicks));
