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
const boxes = [...document.querySelectorAll("input[type=checkbox]")];
const command = document.querySelector("code[data-start]");
const advised = command?.textContent;

function followTicks() {
  if (!command) return;
  const flags = new Set(boxes.filter((box) => box.checked).map((box) => box.value));
  const isAsAdvised = boxes.every((box) => box.checked === box.defaultChecked);
  command.textContent = isAsAdvised ? advised : [command.dataset.start, ...flags].join(" ");
}
addEventListener("change", followTicks);
// After Back the browser restores the ticks, at about the time of this event, and tells no one.
addEventListener("pageshow", () => setTimeout(followTicks));
