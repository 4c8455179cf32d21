/**
 * Counts the characters of a style sheet that the page needs although Chrome tracks no use of them: the
 * faces of fonts that it loaded, and other rules that have no selector.
 * @param {string} text
 */
// eslint-disable-next-line no-unused-vars
function needed(text) {
  /** @param {FontFace} face */
  const name = (face) => [face.family.replace(/["']/g, "").toLowerCase(), face.weight, face.style, face.unicodeRange].join();
  const loaded = new Set([...document.fonts].filter((face) => face.status !== "unloaded").map(name));

  /**
   * @param {CSSRule} rule
   * @returns {number}
   */
  function count(rule) {
    if (rule instanceof CSSStyleRule) return 0;
    if (rule instanceof CSSGroupingRule) return [...rule.cssRules].reduce((sum, inner) => sum + count(inner), 0);
    if (rule instanceof CSSKeyframesRule) return 0;
    if (!(rule instanceof CSSFontFaceRule)) return rule.cssText.length;
    /** @param {string} property */
    const value = (property) => rule.style.getPropertyValue(property) || undefined;
    const face = new FontFace(value("font-family") ?? "", "local(none)", { weight: value("font-weight"), style: value("font-style"), unicodeRange: value("unicode-range") });
    return loaded.has(name(face)) ? rule.cssText.length : 0;
  }

  const sheet = new CSSStyleSheet();
  sheet.replaceSync(text);
  return [...sheet.cssRules].reduce((sum, rule) => sum + count(rule), 0);
}
