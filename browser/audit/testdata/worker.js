fetch('used.css?from=worker').then((response) => response.text());
