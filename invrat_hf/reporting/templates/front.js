const answer = document.getElementById("answer");
const fields = [...document.querySelectorAll("textarea, input")];

// A lone field with no name holds the whole input: a text, or an image's file.
function request() {
  const [first] = fields;
  if (first.type === "file") {
    return { body: first.files[0], headers: { "Content-Type": "image/*" } };
  }
  const input = first.name ? Object.fromEntries(fields.map((field) => [field.name, field.value])) : first.value;
  return { body: JSON.stringify({ inputs: [input] }), headers: { "Content-Type": "application/json" } };
}

function showError(message) {
  answer.className = "bad";
  answer.textContent = message;
}

document.querySelector("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    const response = await fetch("highlight", { method: "POST", ...request() });
    const found = await response.json();
    if (response.ok) {
      answer.className = "";
      answer.innerHTML = found[0]; // the server has escaped the text
    } else {
      showError(found.error);
    }
  } catch {
    showError("The server did not answer.");
  }
  answer.scrollIntoView({ block: "nearest" });
});
