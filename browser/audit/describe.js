/**
 * Describes the node that it is called on. The selector has the form that Lighthouse gives it.
 * @this {Node}
 */
// eslint-disable-next-line no-unused-vars
function describe() {
  const element = this instanceof Element ? this : (this.parentElement ?? Reflect.get(this, 'element'));
  if (!(element instanceof Element)) return {};
  const steps = [];
  for (let /** @type {Element | null} */ e = element; e && steps.length < 4 && (e === element || e.localName !== 'html'); e = e.parentElement) {
    const id = e.getAttribute('id');
    steps.unshift(e.localName + (id ? `#${CSS.escape(id)}` : e.classList.length > 0 ? `.${CSS.escape(e.classList[0])}` : ''));
  }
  const text = element.getAttribute('alt') ?? (element instanceof HTMLElement ? element.innerText : element.textContent) ?? '';
  const source = element instanceof HTMLVideoElement ? element.poster || element.currentSrc : Reflect.get(element, 'currentSrc');
  return {
    selector: steps.join(' > ').slice(0, 1000),
    text: text.replace(/\s+/g, ' ').trim().slice(0, 1000),
    heading: element.closest('h1, h2, h3, h4, h5, h6, [role="heading"]') !== null,
    source: String(source ?? '').slice(0, 4096),
  };
}
