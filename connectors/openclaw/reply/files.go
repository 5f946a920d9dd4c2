package reply

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sideclaw/sideclaw/internal/text"
)

// A notice names this many files, each in this many bytes.
const maxNames, maxNameBytes = 20, 100

const (
	// linkPattern has the groups "!", label and target.
	linkPattern  = `(!?)\[([^\[\]\n]*)\]\([ \t]*(<[^<>\n]+>|(?:[^()\n]|\([^()\n]*\))+)\)`
	imagePattern = `<img\s[^<>]*?src=["']([^"'\n]+)["'][^<>]*>`
	embedPattern = `\[embed [^\[\]\n]*\]`
)

// fileMark matches the ways in which a model attaches a file: a MEDIA: line, MEDIA: within a line, a link, an image, an embed.
var fileMark = newOutsideCode(`(?m:^ {0,3}(?:[-*] |\d+\. )?\**(?i:MEDIA):\**[ \t]*(.*\S)[ \t\r]*$\n?)` +
	`|\bMEDIA: ?("[^"\n]+"|[^\s*]*[^\s*.,;:!?)])|` + linkPattern + `|` + imagePattern + `|` + embedPattern)

var (
	pathStart = lazyRegexp(`^(?:[/\\~]|\.\.?[/\\]|[A-Za-z]:[/\\]|(?i:file|sandbox|media|https?):)|^[^\s@]+\.[A-Za-z]\w{0,7}$`)
	localPath = lazyRegexp(`^(?:(?i:file|sandbox|media):|~|[A-Za-z]:[/\\]|/(?:home|Users|root|tmp|var|private|mnt|opt|srv|workspace)/)|/\.openclaw/`)
	// fileTarget matches a path that ends in a file's extension, and pageTarget one that ends in a web page's.
	fileTarget = lazyRegexp(`^[^:#?]*[^:#?/]\.[A-Za-z]\w{1,4}$`)
	pageTarget = lazyRegexp(`\.(?:html?|php|com|org|net|io)$`)
	embedTitle = lazyRegexp(`title="([^"]+)"`)
)

func unquote(target string) string { return strings.Trim(target, "\"'`<>* \t") }

func isWebAddress(target string) bool {
	return strings.HasPrefix(target, "https://") || strings.HasPrefix(target, "http://")
}

func namesFile(target string) bool {
	return fileTarget().MatchString(target) && !pageTarget().MatchString(target)
}

// isFileLink reports whether a Markdown link or image points at a file, in a way that may show the machine's folders.
func isFileLink(isImage bool, target string) bool {
	target = unquote(target)
	if isWebAddress(target) || strings.HasPrefix(target, "//") || strings.HasPrefix(target, "data:") {
		return false
	}
	if isImage {
		return pathStart().MatchString(target)
	}
	if !strings.HasPrefix(target, "/") {
		return localPath().MatchString(target)
	}
	// A short path such as /home/start may well be a page of a site.
	return namesFile(target) || localPath().MatchString(target) && strings.Count(target, "/") > 2
}

// withoutFiles takes the references to files out of a text, and returns them.
func withoutFiles(words string) (rest string, files []string) {
	if !strings.Contains(words, "[") && !strings.Contains(strings.ToUpper(words), "MEDIA:") {
		return words, nil
	}
	rest = fileMark.replace(words, func(match string, groups []string) string {
		line, inline := unquote(groups[0]), unquote(groups[1])
		isImage, label, target, source := groups[2] != "", groups[3], groups[4], groups[5]
		switch {
		case pathStart().MatchString(line) && (!isWebAddress(line) || strings.HasPrefix(strings.TrimSpace(match), "MEDIA:")):
			files = append(files, line)
			return ""
		case pathStart().MatchString(inline) && !isWebAddress(inline):
			files = append(files, inline)
			return fileName(inline)
		case target != "" && isFileLink(isImage, target):
			path, _, _ := strings.Cut(target, ` "`) // a title may follow
			files = append(files, unquote(path))
			if label == "" || pathStart().MatchString(label) {
				return fileName(unquote(path))
			}
			return label
		case namesFile(target) && !strings.HasPrefix(target, "//"):
			files = append(files, target) // a relative link gives nothing away, and may belong to the text
		case localPath().MatchString(source):
			files = append(files, source)
			return fileName(source)
		case target == "" && strings.HasPrefix(match, "[embed "):
			title := append(embedTitle().FindStringSubmatch(match), "", "")[1]
			files = append(files, cmp.Or(title, "embedded page"))
			return ""
		}
		return match
	})
	return rest, files
}

// fileName is the last part of a path, so that the sender learns nothing of the machine's folders.
func fileName(path string) string {
	if strings.HasPrefix(path, "data:") {
		return "attachment"
	}
	path = strings.TrimRight(path, `/\`)
	name := path[strings.LastIndexAny(path, `/\`)+1:]
	return cmp.Or(text.Shorten(text.Line(name), maxNameBytes), "attachment")
}

// describeFiles gives the paragraphs that stand in for attachments: the links, and the names of the rest.
func describeFiles(files []string) (paragraphs []string) {
	var links, names []string
	seen := map[string]bool{"": true}
	for _, file := range files {
		list, entry := &names, fileName(file)
		if isWebAddress(file) {
			list, entry = &links, file
		}
		if !seen[file] && !seen[entry] {
			seen[entry] = true
			*list = append(*list, entry)
		}
	}
	if len(links) > 0 {
		paragraphs = append(paragraphs, strings.Join(links, "\n"))
	}
	if len(names) > maxNames {
		names = append(slices.Clip(names[:maxNames]), fmt.Sprintf("and %d more", len(names)-maxNames))
	}
	if len(names) > 0 {
		paragraphs = append(paragraphs, "[Not sent, because only text can be sent here: "+strings.Join(names, ", ")+"]")
	}
	return paragraphs
}
