// Switch on the parts of the page that need its data.

function startCheck(places) {
  const [form, file] = ["sample", "judged"].map(byId);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    exportSample(places, form.elements.size.valueAsNumber, form.elements.seed.valueAsNumber);
  });
  file.addEventListener("change", async () => {
    if (!file.files.length) return;
    byId("comparison").replaceChildren(await comparisonView(places, await file.files[0].text()));
    file.value = ""; // or choosing it again, once mended, would do nothing
  });
  form.querySelector("button").disabled = file.disabled = false;
}

byId("unopened").hidden = "DecompressionStream" in window;
const listing = await unpack("listing");
byId("browser").hidden = false;
if (byId("sample")) startCheck(sampledPlaces(listing));
if (byId("asked")) await startQuestions(await unpack("question-listing"));
// The lists have moved all that is below them, so this comes last and scrolls to where the address points.
await startList(listing);
