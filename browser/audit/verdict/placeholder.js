// Gives the words of a page that shows no content yet, only that it is loading, and "" for any other page.
// It runs while the load is timed, so it looks no further at a page that has much in it.
(() => {
  const maxElements = 500, maxLength = 80;
  const waiting = /\b(loading|please wait|one moment|wird geladen|lädt|chargement|cargando|carregando|caricamento)\b|загрузка|読み込み中|加载中|로딩/i;
  const content = /** @type {HTMLElement | null} */ (document.querySelector("main, [role=main]") ?? document.body);
  if (!content || content.getElementsByTagName("*").length > maxElements) return "";
  const text = content.innerText.replace(/\s+/g, " ").trim();
  if (text.length > maxLength || !waiting.test(text)) return "";
  const pictures = [...content.querySelectorAll("img, canvas, video, iframe")].map((element) => element.getBoundingClientRect());
  return pictures.some((box) => box.width * box.height > (innerWidth * innerHeight) / 4) ? "" : text;
})();
