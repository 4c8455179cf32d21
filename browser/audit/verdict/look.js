// Describes what a document shows that speaks for or against its being the page that was meant. It runs in a
// world of its own, which the page's scripts cannot change. Look in signin.go names the fields.
(() => {
  const maxElements = 50_000;
  const signIn = new RegExp(
    "\\b(sign|log)[ -]?(in|on)\\b|welcome back|authenticat|anmeld|einloggen|connexion|connecte[rz]|inici\\w+ sesi|\\bentrar\\b|accedi|inloggen|" +
      "logga in|logg inn|log ind|kirjaudu|zaloguj|giriş|войти|вход|увійти|ログイン|サインイン|登录|登入|로그인|đăng nhập|masuk|تسجيل الدخول",
    "i",
  );
  const signOut = /^((sign|log)[ -]?(out|off)|abmelden|(se )?déconne\w+|cerrar sesión|sair|esci|uitloggen|выйти|ログアウト|退出登录|로그아웃)$/i;
  const provider = /\b(sign|log)[ -]?(in|on) (with|using|via)\b|continue with|single sign|\bsso\b/i;
  const guest = /\b(guest|gast|invitad[oa]|ospite)\b|invité/i;
  const sideBars = "aside, [role=complementary]";
  const margins = `${sideBars}, header, nav, footer, [role=banner], [role=navigation], [role=contentinfo]`;
  const dialogs = "dialog, [role=dialog], [role=alertdialog], [aria-modal=true]";

  /** @type {Element[]} */
  const elements = [];
  /** @param {Document | ShadowRoot} root */
  function gather(root) {
    for (const element of root.querySelectorAll("*")) {
      if (elements.length >= maxElements) return;
      elements.push(element);
      if (element.shadowRoot) gather(element.shadowRoot);
    }
  }
  gather(document);

  /**
   * Whether an element or one around it matches, across shadow roots.
   * @param {Element} element
   * @param {string} selector
   * @returns {boolean}
   */
  function within(element, selector) {
    const root = element.getRootNode();
    return element.closest(selector) !== null || (root instanceof ShadowRoot && within(root.host, selector));
  }

  /** @param {Element} element */
  function visible(element) {
    const box = element.getBoundingClientRect();
    return box.width > 2 && box.height > 2 && box.right > 0 && box.left < innerWidth && element.checkVisibility({ visibilityProperty: true, opacityProperty: true });
  }

  /** @param {string} selector */
  const shown = (selector) => elements.filter((e) => e.matches(selector) && visible(e));
  /** @param {Element} element */
  const label = (element) => (element instanceof HTMLInputElement ? element.value : (element.textContent ?? "")).trim().slice(0, 100);

  let prose = 0, content = 0; // characters outside the margins: without links and forms, and with them
  /** @type {Element[]} the first that have such text */
  const worded = [];
  for (const element of elements) {
    if (prose > 10_000) break;
    const length = [...element.childNodes].reduce((sum, node) => sum + (node instanceof Text ? node.data.trim().length : 0), 0);
    if (length === 0 || within(element, margins) || !element.checkVisibility()) continue;
    content += length;
    if (worded.length < 100) worded.push(element);
    if (!within(element, "a, button, label, select, fieldset")) prose += length;
  }
  const bare = content < 300;

  /**
   * Whether an element is in the first screen's main part. Beside no content, a side bar is that.
   * @param {Element} element
   */
  function central(element) {
    const inMain = !within(element, margins) || within(element, dialogs) || (bare && within(element, sideBars));
    return inMain && element.getBoundingClientRect().top + scrollY < 1.5 * innerHeight;
  }

  const buttons = shown("button, input[type=submit], [role=button]").filter(central);
  /** @param {Element | undefined} field */
  const submitsToSignIn = (field) => buttons.some((e) => signIn.test(label(e)) && e.closest("form") === field?.closest("form"));
  // A form to sign in may stand beside one to register. Two password fields in one form are for a new password.
  const passwords = shown("input[type=password]");
  const lone = passwords.filter((e) => !passwords.some((other) => other !== e && other.closest("form") === e.closest("form")));
  const password = lone.find((e) => central(e) && !e.matches("[autocomplete~=new-password]") && (passwords.length === 1 || submitsToSignIn(e)));
  const fields = shown("input:is([type=text], [type=email], [type=tel], :not([type])), textarea")
    .filter((e) => central(e) && (!password || e.closest("form") === password.closest("form")));
  const headings = shown("h1, h2, legend, [role=heading]").filter(central).slice(0, 3).map(label);
  const offers = shown("a, button, [role=button]").filter(central).map(label);
  // A form that makes an account often hides its purpose behind a password field of the same kind.
  const joining = /sign[ -]?up|regist|create (an |your )?account/i.test(headings.join(" ")) && !headings.some((text) => signIn.test(text));
  // In several languages one verb means both to sign in and to subscribe.
  const subscribing = !password && /newsletter|nieuwsbrief|nyhetsbrev|nyhedsbrev|abonn|subscri/i.test([document.title, ...headings].join(" "));

  // A banner leaves the page beside or behind it. A wall is all that there is.
  const aboutConsent = /cookie|privacy|consent|before you (continue|go on)/i;
  const accept = buttons.find((e) => /^(accept|allow|agree|i (agree|accept)|alle akzeptieren|tout accepter|aceptar)\b/i.test(label(e)));
  let banner = accept ?? null;
  while (banner && !banner.matches(dialogs) && !/fixed|sticky/.test(getComputedStyle(banner).position)) banner = banner.parentElement;
  const pictured = shown("img, video, canvas, iframe").some((e) => e.clientWidth * e.clientHeight > innerWidth * innerHeight / 10);
  const alone = banner ? worded.every((e) => banner.contains(e)) : headings.length > 0 && headings.every((text) => aboutConsent.test(text));
  const [navigation] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  return {
    consent: accept !== undefined && alone && !pictured && worded.some((e) => /cookie/i.test(e.textContent ?? "")),
    area: innerWidth * innerHeight,
    failed: location.protocol === "chrome-error:" || navigation?.responseStatus >= 400,
    password: password !== undefined && fields.length <= 3 && !joining,
    modal: password !== undefined && within(password, dialogs),
    identifier: !subscribing && fields.length === 1 && /user|mail|login|account|identifier|phone/i.test(fields[0].outerHTML),
    provider: offers.some((text) => provider.test(text)),
    titled: !subscribing && [document.title, ...headings].some((text) => signIn.test(text)),
    button: submitsToSignIn(password ?? fields[0]),
    invites: bare && offers.some((text) => signIn.test(text)),
    open: shown("a, button").some((e) => signOut.test(label(e))) || offers.some((text) => guest.test(text)),
    prose,
    headlines: [document.title.slice(0, 200), ...headings, ...(bare ? [document.body?.innerText.trim().slice(0, 200) ?? "", ...worded.slice(0, 1).map(label)] : [])],
    content,
  };
})();
