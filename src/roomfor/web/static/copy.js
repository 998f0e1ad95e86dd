// The button beside a command.
export function copyOnClick() {
  document.addEventListener("click", async ({ target }) => {
    if (!target.matches("[data-copy]")) return;
    const command = target.previousElementSibling;
    try {
      await navigator.clipboard.writeText(command.textContent);
      target.textContent = "Copied";
    } catch {
      // A page that is served over plain HTTP has no such clipboard.
      getSelection().selectAllChildren(command);
      target.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
  });
}
