document.documentElement.dataset.widget = "loaded";
