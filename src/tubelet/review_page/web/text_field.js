// A text input that commits what was typed however the typing ends. Only Escape discards it.

/** `getTarget()` is read when typing starts, as the selection may change before the commit. */
export function bindTextField(input, { getTarget, onCommit, onFinish }) {
  let pending; // { target } while there is uncommitted text

  function commit() {
    if (!pending) return;
    const [{ target }, text] = [pending, input.value.trim()];
    pending = undefined;
    if (text) onCommit(target, text);
  }

  input.addEventListener("input", () => (pending ??= { target: getTarget() }));
  input.addEventListener("focus", () => input.select());
  input.addEventListener("blur", () => (commit(), onFinish()));
  input.addEventListener("keydown", ({ key, isComposing }) => {
    if (isComposing) return;
    if (key === "Escape") pending = undefined;
    if (key === "Escape" || key === "Enter") input.blur();
  });
  input.addEventListener("commit", commit);
  return { commit, isPending: () => Boolean(pending) };
}

// Closing or reloading the page does not blur the field. Capturing runs before the unsaved-edits check.
for (const type of ["beforeunload", "pagehide"]) {
  addEventListener(type, () => document.activeElement?.dispatchEvent(new Event("commit")), { capture: true });
}
