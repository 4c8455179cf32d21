/* global SwaggerUIBundle, SwaggerUIStandalonePreset */
addEventListener('load', () => {
  const paths = {};
  for (const thing of ['orders', 'customers', 'products', 'invoices']) {
    const operation = (summary) => ({ tags: [thing], summary, responses: { 200: { description: 'Done' } } });
    paths[`/${thing}`] = { get: operation(`List ${thing}`), post: operation(`Add to ${thing}`) };
  }
  SwaggerUIBundle({
    spec: { openapi: '3.0.3', info: { title: 'A shop', version: '1', description: 'The routes of a small shop, for a page that has something to draw.' }, paths },
    validatorUrl: null,
    dom_id: '#swagger-ui',
    presets: [SwaggerUIBundle.presets.apis, SwaggerUIStandalonePreset],
    layout: 'StandaloneLayout',
  });
});
