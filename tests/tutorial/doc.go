// Package tutorial follows docs/guides/tutorial.md in a folder outside the checkout, by running its commands.
// The tags browser and jaeger add the steps that need Chromium and Jaeger.
package tutorial
