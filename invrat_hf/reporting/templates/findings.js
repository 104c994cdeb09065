"use strict";

// The command is its start, and the flags of every finding that is ticked.
const command = document.getElementById("command");
const boxes = [...document.querySelectorAll("input[type=checkbox]")];
for (const box of boxes) {
  box.addEventListener("change", () => {
    const flags = boxes.filter(({ checked }) => checked).map(({ value }) => value);
    command.textContent = [command.dataset.start, ...new Set(flags)].join(" ");
  });
}
document.getElementById("copy").addEventListener("click", () => {
  getSelection().selectAllChildren(command);
  document.execCommand("copy"); // the newer interface is closed to a page that is opened from a file
});
