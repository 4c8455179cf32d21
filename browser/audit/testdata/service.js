addEventListener('install', (e) => e.waitUntil(caches.open('v1').then((cache) => cache.addAll(['offline.html', 'unused.js']))));
addEventListener('fetch', (e) => e.respondWith(caches.match(e.request).then((hit) => hit ?? fetch(e.request))));
