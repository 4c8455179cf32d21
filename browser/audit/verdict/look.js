// Describes what a document shows that speaks for or against its being a sign-in page. It runs in a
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
  const margins = "header, nav, aside, footer, [role=banner], [role=navigation], [role=complementary], [role=contentinfo]";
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
  const central = (element) => (!within(element, margins) || within(element, dialogs)) && element.getBoundingClientRect().top + scrollY < 1.5 * innerHeight;
  /** @param {Element} element */
  const label = (element) => (element instanceof HTMLInputElement ? element.value : (element.textContent ?? "")).trim().slice(0, 100);

  let prose = 0;
  for (const element of elements) {
    if (prose > 10_000) break;
    const length = [...element.childNodes].reduce((sum, node) => sum + (node instanceof Text ? node.data.trim().length : 0), 0);
    if (length > 0 && !within(element, `${margins}, a, button, label, select, fieldset`) && element.checkVisibility()) prose += length;
  }

  const passwords = shown("input[type=password]");
  const password = passwords.length === 1 && central(passwords[0]) && !passwords[0].matches("[autocomplete~=new-password]") ? passwords[0] : null;
  const fields = shown("input:is([type=text], [type=email], [type=tel], :not([type])), textarea").filter(central);
  const buttons = shown("button, input[type=submit], [role=button]").filter(central);
  const headings = shown("h1, h2, legend, [role=heading]").filter(central).slice(0, 3);
  const titled = signIn.test(document.title) || headings.some((e) => signIn.test(label(e)));
  // A form that makes an account often hides its purpose behind a password field of the same kind.
  const joining = /sign[ -]?up|regist|create (an |your )?account/i.test(headings.map(label).join(" ")) && !headings.some((e) => signIn.test(label(e)));
  return {
    password: password !== null && fields.length <= 3 && !joining,
    modal: password !== null && within(password, dialogs),
    identifier: fields.length === 1 && /user|mail|login|account|identifier|phone/i.test(fields[0].outerHTML),
    provider: shown("a, button, [role=button]").some((e) => central(e) && provider.test(label(e))),
    titled,
    button: buttons.some((e) => signIn.test(label(e)) && e.closest("form") === (password ?? fields[0])?.closest("form")),
    signOut: shown("a, button").some((e) => signOut.test(label(e))),
    prose,
  };
})();
