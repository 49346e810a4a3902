# SPDX-License-Identifier: MIT
.PHONY: corpus demo-race

corpus: ## check the races that real libraries shipped; takes ARGS='--only timm'
	tools/setup corpus
	$(MAKE) $(jobs) all torch
	$(RUN) VACCEL_CHECK=1 VACCEL_DEVICES=2 $(VACCEL) cuda -- \
		$(PYTHON) tools/corpus/run.py $(BUILD)/corpus $(ARGS)

# `vaccel check` fails for a race, which here is the wanted result.
demo-race: ## find a race in transformers' beam search
	tools/setup corpus
	$(MAKE) $(jobs) all torch
	rm -f $(BUILD)/demo-race.json
	$(RUN) $(VACCEL) check --cuda --shuffle 1 --json $(BUILD)/demo-race.json -- \
		$(PYTHON) tools/corpus/drivers/transformers_generate.py --beams 2 || true
	grep -q reorder_cache $(BUILD)/demo-race.json
