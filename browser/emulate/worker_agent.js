/**
 * Chrome sends an overridden user agent from shared and service workers, but
 * does not show it in their navigator. This does; "" puts the real one back.
 * @param {string} userAgent
 */
(userAgent) => {
  if (userAgent) Object.defineProperty(navigator, "userAgent", { value: userAgent, configurable: true });
  else Reflect.deleteProperty(navigator, "userAgent");
};
