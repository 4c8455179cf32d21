package gate

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"slowlane/farm"
)

const acting = `/logout /logout/ /LogOut?next=/ /log-out /users/sign_out /Account/LogOff /logout.php /logout.do;jsessionid=A1 /%6Cogout /api/auth/signout
	/v2/logout?client_id=a /d%C3%A9connexion /wp-login.php?action=logout&_wpnonce=a1 /ucp.php?mode=logout /index.php?route=account/logout /?logout=1
	/item/7/delete /item/delete/7 /item/tea/delete /blog/7/delete /tags/delete/7 /deleteItem?id=7 /delete_item.php?id=7 /user_delete.php?uid=7 /delete-account
	/files/3f2a9c1e-77b0-4c1d-9a55-0c1d2e3f4a5b/remove /items?action=delete&id=7 /items?delete=7 /item/7?_method=DELETE /unsubscribe?u=ann
	/orders/7/cancel /vote?id=3 /posts/12/upvote /messages/4/mark-as-read /cart/add?id=3 /cart/add/3 /?add-to-cart=1 /cart?remove_item=9a1158154dfa
	/my-account/customer-logout/?_wpnonce=a1 /index.php?r=site%2Flogout /Admin/Orders?id=7&handler=Approve /Products/DeleteConfirmed/7
	/post.php?post=7&action=untrash /comment.php?action=spamcomment&c=7 /blog/delete/my-first-post/ /posts/my-first-post/publish /admin/users/jane/approve
	/admin/posts/7/force-delete /admin/users/7/toggle_admin /notifications/mark_all_as_read /admin/orders/7/mark_as_paid`

const ordinary = `/ /blog/how-to-delete-a-branch /blog/2024/05/delete-branch /blog/logout /static/logout.svg /js/logout.js /img/7/delete.png /logout.4f3a2b1c.css
	/search?q=delete /search?q=logout&page=2 /search/delete /?s=sign+out /tags/delete /wiki/Delete /docs/3/api/delete /docs/Web/HTTP/Methods/DELETE
	/library/remove.html /help/delete-account /remove-background /how-to-delete /deleted /items/7/deleted /logout-success /logged-out /login?logout
	/login?next=/logout /checkout/cancel /vote /users/7/followers /archive/2024 /cart /cart?id=3 /items?sort=delete /items?include_deleted=1 /items?delete=0
	/video/7?enable_js=1&disable_ads=1 /items?action=view&id=7 /items?action=edit /products/7/remove-stains-fast /questions/7/delete-branch
	/item/7 /item/7/edit /products/cancel-culture-2020
	/authors/7/mark-twain /docs/delete/overview /Admin/Orders?id=7&handler=Details /index.php?r=site%2Findex /users/jane/posts /products/7/toggle-switch-black`

func TestGetsThatPlainlyActAreHeldBack(t *testing.T) {
	p := newPolicy()
	for paths, reason := range map[string]string{acting: farm.ReasonUnsafeGet, ordinary: ""} {
		for path := range strings.FieldsSeq(paths) {
			for _, method := range []string{http.MethodGet, http.MethodHead} {
				want(t, method+" "+path, p.judge(method, "https://shop.example"+path, nil).reason, reason)
			}
		}
	}
	allowing := newPolicy(&farm.WritePolicy{Allow: []string{"GET /item/*/delete"}})
	want(t, "an allowed one", allowing.judge(http.MethodGet, "https://shop.example/item/7/delete", nil).outcome, farm.OutcomeAllowed)
}

func TestWhatIsSearchedForNeverActs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom(strings.Fields(acting)).Draw(t, "text")
		page := rapid.SampledFrom([]string{"/search?q=", "/login?next=", "/?query="}).Draw(t, "page")
		if address := "https://shop.example" + page + url.QueryEscape(text); PlainlyActs(address) {
			t.Fatal(address)
		}
	})
}

// FuzzPlainlyActs holds that no query hides an order in the path.
func FuzzPlainlyActs(f *testing.F) {
	f.Add("next=/&%zz;=")
	f.Fuzz(func(t *testing.T, text string) {
		plainlyActs(&url.URL{Path: text, RawQuery: text})
		want(t, text, plainlyActs(&url.URL{Path: "/logout", RawQuery: text}), true)
	})
}
