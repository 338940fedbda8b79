package pipeline

import "testing"

func TestCopiesOfOneConfigHaveOneIdentityWhateverNameTheirStatesKeep(t *testing.T) {
	identities := map[string]bool{}
	for _, kept := range []Identity{{Name: "from-an-old-file"}, {Name: "downspout-0123456789"}} {
		p := new(Pipeline)
		p.Identify(kept)
		identities[p.Options.Identity] = true
		if p.Name != kept.Name {
			t.Errorf("the name is %q, want %q", p.Name, kept.Name)
		}
	}
	if len(identities) != 1 {
		t.Errorf("the copies are %v", identities)
	}
}
