function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const isNumeric = heading.classList.contains("number");
  const rows = Array.from(body.rows, (row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, isEmpty: !cell.textContent, key: isNumeric ? Number(cell.dataset.value) : cell.textContent };
  });
  rows.sort((a, b) => a.isEmpty - b.isEmpty || direction * ((a.key > b.key) - (a.key < b.key)));
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  body.replaceChildren(); // moving rows inside a full table is many times slower
  for (const { row } of rows) body.append(row);
}

for (const button of document.querySelectorAll(".sortable thead button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}

for (const choice of document.querySelectorAll("input[name=front]")) {
  choice.addEventListener("change", () => {
    for (const place of document.querySelectorAll(".chosen")) place.textContent = choice.value;
  });
}
