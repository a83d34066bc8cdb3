"""Write the READMEs' tables and the metafiles' Results again from model-index.yml and the metafiles."""

from mmdet_regionlets.paths import ROOT
from mmdet_regionlets.zoo.tables import regenerated

if __name__ == '__main__':
    for readme, text in regenerated(ROOT):
        readme.write_text(text, encoding='utf-8')
