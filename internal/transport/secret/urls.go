package secret

import "strings"

// HideInURLs replaces the user, password or token in each URL of a list, and its query, by a mask; or
// leaves them out if that is empty. It does not parse the URLs, since one that is wrong has a password too.
func HideInURLs(list, mask string) string {
	var urls []string
	for part := range strings.SplitSeq(list, ",") {
		if len(urls) == 0 || strings.Contains(part, "://") {
			urls = append(urls, part)
		} else { // the comma may be a password's
			urls[len(urls)-1] += "," + part
		}
	}
	user, query := "", ""
	if mask != "" {
		user, query = mask+"@", "?"+mask
	}
	for i, u := range urls {
		if at := strings.LastIndexByte(u, '@'); at >= 0 {
			scheme, _, found := strings.Cut(u[:at], "://")
			u = user + u[at+1:]
			if found {
				u = scheme + "://" + u
			}
		}
		if before, _, found := strings.Cut(u, "?"); found {
			u = before + query
		}
		urls[i] = u
	}
	return strings.Join(urls, ",")
}
