// What overlaps, is cut off or ran as markup on a report page.
() => {
  const problems = [], overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
  const inside = (a, b) => a.left >= b.left - 1 && a.right <= b.right + 1 && a.top >= b.top - 1 && a.bottom <= b.bottom + 1;
  if (window.hacked || document.querySelector("img")) problems.push("markup ran");
  if (document.documentElement.scrollWidth > document.documentElement.clientWidth) problems.push("the page scrolls sideways");
  for (const rule of document.querySelectorAll(".rules div, .wide td")) {
    for (const node of rule.childNodes) for (const word of (node.data ?? "").matchAll(/(?<!\w)\w{2,20}(?!\w)/g)) {
      const range = new Range();
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      if (range.getClientRects().length > 1) problems.push(`${word} is broken`);
    }
  }
  for (const svg of document.querySelectorAll(".picture svg")) {
    if (!svg.checkVisibility()) continue;
    for (const text of svg.querySelectorAll("text"))
      if (parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().d < 10.95) problems.push("small text");
    const parts = [...svg.querySelectorAll("g > rect:first-of-type, :scope > text")].map((part) => part.getBoundingClientRect());
    parts.forEach((a, n) => {
      if (!inside(a, svg.getBoundingClientRect())) problems.push("cut off");
      if (parts.slice(n + 1).some((b) => overlap(a, b))) problems.push("overlap");
    });
    for (const text of svg.querySelectorAll("g > text"))
      if (!inside(text.getBoundingClientRect(), text.parentNode.querySelector("rect").getBoundingClientRect())) problems.push(text.textContent);
  }
  return problems;
}
