ARG BASE_IMAGE=debian:bookworm-slim
FROM ${BASE_IMAGE}
RUN apt-get update && apt-get install --yes --no-install-recommends busybox openssl socat && rm -rf /var/lib/apt/lists/*
COPY index.html sitemap.xml /site/
RUN openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=shop.test -addext subjectAltName=DNS:shop.test -keyout /site.key -out /site.pem
CMD ["sh", "-c", "busybox httpd -p 80 -h /site && exec socat OPENSSL-LISTEN:443,fork,verify=0,cert=/site.pem,key=/site.key TCP:127.0.0.1:80"]
