// Package docs holds the manual. Its tests keep the manual's configs, commands and links true.
package docs
