export const fitColumns = (table) => { // fault layout: fitColumns
  let tallest = 0;
  for (let width = 200; width < 500; width++) {
    table.style.width = `${width}px`;
    tallest = Math.max(tallest, table.offsetHeight);
  }
  return tallest;
};
