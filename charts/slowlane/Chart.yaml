apiVersion: v2
name: slowlane
description: A self-hosted farm of throttled, single-use headless Chromes
type: application
# make dist sets both versions.
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.27.0-0"
keywords: [chrome, browser, performance, testing, mcp]
