// Every page works without this. It lets a file that is dropped anywhere on a page begin its import.

const form = document.querySelector("form.upload");

if (form) {
  const zone = form.querySelector(".drop");
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  const showUploading = (is) => {
    form.querySelector("progress").hidden = !is;
    form.querySelector("button").disabled = is;
  };

  addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    zone.classList.add("over");
  });
  addEventListener("dragleave", () => zone.classList.remove("over"));
  addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    zone.classList.remove("over");
    form.elements.files.files = event.dataTransfer.files;
    form.requestSubmit();
  });
  form.addEventListener("submit", () => showUploading(true));
  addEventListener("pageshow", () => showUploading(false));
}
