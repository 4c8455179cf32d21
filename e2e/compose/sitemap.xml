<?xml version="1.0" encoding="UTF-8"?>
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
  <url><loc>http://shop.test/</loc></url>
  <url><loc>http://shop.test/index.html</loc></url>
</urlset>
