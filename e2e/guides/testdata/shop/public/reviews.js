addEventListener("DOMContentLoaded", () => (document.querySelector("#stars").textContent = "4.6 stars from 212 reviews"));
