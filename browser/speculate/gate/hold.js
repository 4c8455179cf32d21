/**
 * Holds back the channels that Chrome's request interception does not see. A connection is
 * made to a port that Chrome refuses to dial, so the page sees it fail as on a bad network.
 * @param {{binding: string, allowed: string[], branch: boolean}} options allowed has patterns of WebSocket origins.
 */
({ binding, allowed, branch }) => {
  const scope = /** @type {any} */ (globalThis);
  const releaseKey = Symbol.for("slowlane.release");
  if (scope[releaseKey]) return;
  const nowhere = "//held.invalid:1/";
  const patterns = allowed.map((p) => new RegExp(`^${p.replace(/[^\w*]/g, "\\$&").replaceAll("*", ".*")}$`));
  /** @type {(() => void)[]} */
  const undo = [];
  let held = true;

  /** @type {(channel: string, url: unknown) => void} */
  const report = (channel, url) => scope[binding]?.(`${channel} ${String(url).slice(0, 2000)}`);

  /** @type {(owner: any, name: string, traps: ProxyHandler<any>) => void} */
  const wrap = (owner, name, traps) => {
    const real = owner?.[name];
    if (!real) return;
    const wrapped = (owner[name] = new Proxy(real, traps));
    const isClass = real.prototype?.constructor === real;
    if (isClass) real.prototype.constructor = wrapped;
    undo.push(() => {
      if (owner[name] === wrapped) owner[name] = real;
      if (isClass) real.prototype.constructor = real;
    });
  };

  /** @type {(url: unknown) => string} */
  const absolute = (url) => new URL(String(url), scope.document?.baseURI ?? location.href).href;
  /** @type {(url: string) => boolean} */
  const isAllowed = (url) => patterns.some((p) => p.test(new URL(url).origin));

  for (const name of ["WebSocket", "WebSocketStream"]) {
    wrap(scope, name, {
      construct(real, args, type) {
        if (held && args.length > 0) {
          args[0] = absolute(args[0]).replace(/^http/, "ws");
          if (!isAllowed(args[0])) {
            report("websocket", args[0]);
            args[0] = "wss:" + nowhere;
          }
        }
        return Reflect.construct(real, args, type);
      },
    });
  }
  // A shared or service worker may have a socket from before the gate.
  wrap(scope.WebSocket?.prototype, "send", {
    apply(real, socket, args) {
      if (held && socket.readyState === 1 && !isAllowed(socket.url)) return report("websocket", socket.url);
      return Reflect.apply(real, socket, args);
    },
  });
  wrap(scope, "WebTransport", {
    construct(real, args, type) {
      if (held && args.length > 0) {
        report("webtransport", args[0]);
        args[0] = "https:" + nowhere;
      }
      return Reflect.construct(real, args, type);
    },
  });
  // A peer connection carries no data until it has descriptions.
  for (const name of ["setLocalDescription", "setRemoteDescription"]) {
    wrap(scope.RTCPeerConnection?.prototype, name, {
      apply(real, peer, args) {
        if (!held) return Reflect.apply(real, peer, args);
        report("webrtc", "webrtc:");
        return Promise.reject(new DOMException("held back by the write gate", "NotAllowedError"));
      },
    });
  }

  // Chrome follows speculation rules by itself. An observer is called before it reads them.
  if (branch && scope.document) {
    const scripts = document.getElementsByTagName("script");
    new MutationObserver(() => {
      for (const script of [...scripts].filter((s) => s.type.trim().toLowerCase() === "speculationrules")) script.replaceWith(document.createElement("script"));
    }).observe(document, { childList: true, subtree: true });
  }

  Object.defineProperty(scope, releaseKey, {
    configurable: true,
    value() {
      held = false;
      undo.forEach((f) => f());
      delete scope[releaseKey];
      delete scope[binding];
    },
  });
};
